# A job for GitLab CI to extend. docs/ci.md is the manual, and says what each variable is.
.gputally:
  cache:
    key: gputally-$CI_JOB_NAME_SLUG
    paths: [.gputally/installed, .gputally/kernels]
    when: always
  script:
    - |
      : "${GPUTALLY_SOURCE:?set it to the git URL of gputally}" "${GPUTALLY_VERSION:?set it to a tag, branch or commit}"
      gputally_work=$CI_PROJECT_DIR/.gputally
      git init --quiet "$gputally_work/source"
      git -C "$gputally_work/source" fetch --quiet --depth 1 -- "$GPUTALLY_SOURCE" "$GPUTALLY_VERSION"
      git -C "$gputally_work/source" checkout --quiet --force --detach FETCH_HEAD
      bash "$gputally_work/source/packaging/ci/install.sh" "$gputally_work/installed"
    - |
      bash "$gputally_work/source/packaging/ci/check.sh" "$gputally_work/installed" "$gputally_work/kernels" \
        "$CI_PROJECT_DIR/gputally-results" "${GPUTALLY_OPTIONS-}" "${GPUTALLY_COMMAND-}"
  artifacts:
    when: always
    expose_as: gputally
    paths: [gputally-results/]
    reports:
      junit: gputally-results/gputally.xml
