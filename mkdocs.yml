site_name: ContextSage
theme:
  name: readthedocs
  highlightjs: false # it would be loaded from a third party
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Start:
      - installation.md
      - quickstart.md
      - how-it-works.md
  - Jobs:
      - trace.md
      - recover.md
      - explorer.md
      - audit.md
      - actions.md
      - search.md
      - other-agents.md
      - logs.md
  - Summarizing:
      - configuration.md
      - langchain.md
      - prefetch.md
      - working-state.md
      - facts.md
      - findings.md
      - checkers.md
      - folding.md
      - primitives.md
  - Running it:
      - operations.md
      - tenants.md
      - keys.md
      - monitoring.md
      - security.md
      - limits.md
      - benchmarks.md
  - Reference:
      - cli.md
      - api.md
      - schema.md
      - formats.md
      - chain.md
      - architecture.md
