site_name: pyfairml
site_description: Fair regression in Python
strict: true
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

hooks: [docs/render_vignettes.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            inherited_members: true
            docstring_section_style: list
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            filters: ["!^_"]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  anchors: warn

nav:
  - Guide: index.md
  - Models:
      - models.md
      - families.md
      - cox.md
      - definitions.md
      - constrained.md
      - rates.md
      - facil.md
      - bound.md
      - engines.md
  - Results:
      - results.md
      - inference.md
      - coverage.md
      - selection.md
      - plots.md
      - audit.md
      - report.md
      - saving.md
  - Data:
      - input.md
      - files.md
      - datasets.md
      - large-data.md
  - Other interfaces:
      - command-line.md
      - scikit-learn.md
      - r-users.md
  - Vignettes:
      - vignettes/getting_started.md
      - vignettes/choosing_a_definition.md
      - vignettes/communities_and_crime.md
      - vignettes/drug_consumption.md
      - vignettes/lending.md
      - vignettes/tariff.md
      - vignettes/cox_model.md
      - vignettes/paper_table.md
      - vignettes/facil_experiments.md
  - performance.md
  - reference.md
  - design.md
