site_name: surefoot
docs_dir: .
theme: readthedocs
plugins: [search, same-dir]
markdown_extensions: [tables, fenced_code]
exclude_docs: |
  !.ci/
  /site/
  /tests/
  __pycache__/
validation:
  nav: { omitted_files: warn }
  links: { anchors: warn }
not_in_nav: |
  /bench/
  /examples/*/*/
nav:
  - README.md
  - Start: [docs/quickstart.md, docs/guarantees.md, docs/development.md, docs/coming-from.md]
  - How to:
      - docs/how-to/steps.md
      - docs/how-to/streams.md
      - docs/how-to/agent.md
      - docs/how-to/batches.md
      - docs/how-to/locks.md
      - docs/how-to/limits.md
      - docs/how-to/fairness.md
      - docs/how-to/schedules.md
      - docs/how-to/django.md
      - docs/how-to/sqlalchemy.md
      - docs/how-to/testing.md
      - docs/how-to/logging.md
      - docs/how-to/in-process.md
      - docs/how-to/not-running.md
  - Reference:
      - docs/python.md
      - docs/tasks.md
      - docs/enqueueing.md
      - docs/workers.md
      - docs/sql.md
      - docs/cli.md
      - docs/http.md
      - docs/dashboard.md
      - docs/settings.md
  - Files:
      - docs/files.md
      - docs/sandbox.md
      - docs/kinds/index.md
      - docs/kinds/pdf.md
      - docs/kinds/workbook.md
      - docs/kinds/image.md
      - docs/kinds/email.md
  - Operations:
      - docs/operations/checklist.md
      - docs/operations/deploy.md
      - docs/operations/monitoring.md
      - docs/operations/roles.md
      - docs/operations/encryption.md
      - docs/operations/retention.md
      - docs/operations/backup.md
      - docs/operations/upgrades.md
      - docs/operations/capacity.md
      - docs/operations/runbook.md
  - Examples:
      - examples/forms/README.md
      - examples/indexer/README.md
      - examples/research/README.md
      - examples/translations/README.md
  - Project: [docs/architecture.md, docs/benchmarks.md, docs/chaos.md, CHANGELOG.md, CONTRIBUTING.md]
