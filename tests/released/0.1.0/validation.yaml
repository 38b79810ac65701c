x-compile: &compile
  build: gcc -g $FLAGS -fopenacc -foffload=disable {here}/app.c -o app
builds:
  before: {<<: *compile, env: {FLAGS: -O0}}
  after: {<<: *compile, env: {FLAGS: -O0 -DFIXED}}
datasets:
  small: {value: 5}
workflows:
  reco:
    run: ["{build}/app", "{out}/hits.csv", "{dataset}"]
    checks: [leaks]
    histograms: [hits.csv]
    suppressions: [known.supp]
    env: {ACC_DEVICE_TYPE: host}
    timeout: 10m
