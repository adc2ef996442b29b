site_name: genclf
theme: readthedocs
nav:
  - index.md
  - tutorial.md
  - models.md
  - inference.md
  - families.md
  - data.md
  - uncertainty.md
  - analysis.md
  - arviz.md
  - discriminative.md
  - scikit-learn.md
  - saved-models.md
  - command-line.md
  - large-data.md
  - speed.md
  - defaults.md
  - results.md
  - api.md
  - architecture.md
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members: false
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
