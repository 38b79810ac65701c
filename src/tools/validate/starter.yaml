# What `gputally validate --output DIR FILE` does. Add --dry-run to see the matrix first.
# Paths are relative to this file. Remove the # before a line to use it.

# In order. The verdict is the last build against the one before it.
builds:
  # reference: {path: builds/reference}    # a folder that is built already
  before:
    git: HEAD~1                            # such as main; it is checked out apart from your own files
    build: make
  after:
    git: HEAD
    # merge: [my-branch]                   # merged into that revision
    build: make

# Each workflow runs on each of these, as {dataset}.
# datasets:
#   small: data/small.bin

# {build} is the build's folder, {out} an empty one for results, and {here} this file's.
workflows:
  main:
    run: ["{build}/app"]                   # a list is a program and its arguments; a line is for the shell
    checks: [leaks]                        # also kernels, profile, {command: [compute-sanitizer, --tool, racecheck]}
    timeout: 10m
    # gpu: true                            # without a GPU it is not tried
    # optional: true                       # the verdict can pass although it does not run
    # env: {OMP_NUM_THREADS: 4}
    # suppressions: known.supp
    # launcher: [srun, --gpus=1]
    # histograms:
    #   files: [hits.csv]                  # in {out}: CSV, TSV, UHI JSON, ROOT, or folders of them
    #   tolerance: 0.1%                    # for independent samples, test: chi2
    # compare_with: cpu                    # another workflow that writes the same histograms
    # throughput: {events: 1000, repeats: 5}
