# The manual as a site: `zensical serve` shows it, and `zensical build --strict` checks its links.
site_name: nirtrain
site_description: Train neural networks from a YAML file
use_directory_urls: false

theme:
  font: false  # so that the site loads nothing from elsewhere
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight

markdown_extensions:
  - tables
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Guides:
      - guides/first-model.md
      - guides/table.md
      - guides/forecast.md
      - guides/photographs.md
      - guides/text.md
      - guides/rare-class.md
      - guides/schedules.md
      - guides/own-formulas.md
      - guides/python.md
      - guides/deploy.md
      - guides/ci-gate.md
  - Help:
      - troubleshooting.md
      - glossary.md
  - Commands and configs:
      - reference/commands.md
      - reference/config-file.md
      - reference/config.md
      - reference/init.md
      - reference/json.md
  - Data:
      - reference/data.md
      - reference/tables.md
      - reference/images.md
  - Models and training:
      - reference/table-models.md
      - reference/forecasts.md
      - reference/pretrained.md
      - reference/schedules.md
      - reference/optimizers.md
      - reference/formulas.md
      - reference/tuning.md
      - reference/runs.md
  - Using a model:
      - reference/decisions.md
      - reference/reasons.md
      - reference/report.md
      - reference/export.md
  - Python:
      - reference/python.md
      - reference/api.md
  - Machines:
      - reference/backends.md
      - reference/mpi.md
      - reference/platforms.md
  - Measurements and design:
      - accuracy.md
      - performance.md
      - engine.md
