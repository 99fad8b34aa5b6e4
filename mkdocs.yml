site_name: Détente
use_directory_urls: false # so that site/index.html also works without a server
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
extra_css: [tables.css]
validation: { omitted_files: warn, unrecognized_links: warn, absolute_links: warn, anchors: warn }

nav:
  - index.md
  - results.md
  - Train:
      - guides/training.md
      - guides/language-model.md
      - guides/gpu.md
      - guides/export.md
      - guides/configuring.md
      - guides/resuming.md
      - guides/sweeps.md
      - guides/extending.md
      - guides/environments.md
  - Measure and play:
      - guides/evaluation.md
      - guides/arena.md
      - guides/search.md
      - guides/grading.md
      - guides/reports.md
      - guides/replays.md
      - guides/play.md
      - guides/join.md
  - Negotiate:
      - guides/press.md
      - guides/teams.md
      - guides/api-models.md
      - guides/analyze.md
  - Run on a cluster:
      - guides/ray.md
      - guides/faults.md
      - guides/monitoring.md
      - guides/aws.md
  - Reference:
      - reference/commands.md
      - reference/config.md
      - reference/python.md
      - reference/agents.md
      - reference/metrics.md
      - reference/run-folder.md
      - reference/engine.md
      - reference/saved-games.md
      - reference/game-api.md
  - How it works:
      - explanation/architecture.md
      - explanation/algorithms.md
      - explanation/board-net.md
      - explanation/language-model.md
      - explanation/ratings.md
  - The project:
      - guides/developing.md
