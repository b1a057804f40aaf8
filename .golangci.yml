version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    gocritic:
      disabled-checks: [appendAssign] # appending into borrowed room is how the hot path avoids allocation
  exclusions:
    presets: [comments, std-error-handling]
    rules:
      # Tests of bad input hold typos and stray spaces on purpose.
      - {path: _test\.go, linters: [misspell]}
      - {path: _test\.go, linters: [gocritic], text: mapKey}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
