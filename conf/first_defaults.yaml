# What each key means in a stored run that lacks it. Add new keys, and never change a value: see defaults.py.
run:
  dir: null
  seed: 0
  max_updates: null
  max_minutes: null
  max_dollars: null
  max_staleness: 1
  checkpoint_every: 100
  checkpoint_minutes: 10.0
  keep_checkpoints: 3
  threads: null
  precision: auto
  init_from: null
  probe_turns: 64
  save_games: 0.002
  final_games: 140
  notes: ''
env:
  map: standard
  max_year: 1910
  fog: false
  press_rounds: 0
  teams: []
  engine: compiled
  curriculum: []
reward:
  victory: 0.3
  centres: 0.6
  survival: 0.1
  margin: 0.0
  sum_of_squares: 0.0
  shaping: 1.0
  game: 1.0
  validity: 0.0
  diplomacy: 0.0
  lying: 0.0
  honest_labels: 0.0
  favours: 0.0
  jitter: 0.0
  function: null
  text: null
policy:
  net:
    architecture: seat
    width: 40
    board_layers: 1
    seat_layers: 2
    order_width: 24
    temperature: 1.0
    encoder: null
    sees_rivals: false
    coherent: false
    talks: false
    sees_ally: false
  lm:
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: null
    dtype: auto
    lora_rank: 16
    lora_alpha: 32.0
    lora_layers: null
    temperature: 1.0
    prompt: board
    system_prompts: {}
    constrained: true
    answer_tokens: 128
    reasoning_tokens: null
    press: structured
    messages: 1
    message_tokens: 96
    press_tokens: 384
    diary_tokens: 96
    max_tokens: 2048
    pack_tokens: 2048
    gradient_checkpointing: false
    cuda_graphs: false
algo:
  ppo:
    optimiser: adam
    learning_rate: 0.003
    final_learning_rate: 1.0
    warmup: 0
    clip: 0.2
    entropy: 0.015
    final_entropy: 1.0
    max_grad_norm: 1.0
    epochs: 1
    minibatch: 256
    micro_batch: 144
    advantages: null
    loss: null
    gamma: 0.97
    gae_lambda: 0.7
    value_weight: 10.0
    forecast_weight: 0.3
    kl: 0.0
    reference: null
  grpo:
    optimiser: adam
    learning_rate: 0.003
    final_learning_rate: 1.0
    warmup: 0
    clip: 0.2
    entropy: 0.015
    final_entropy: 1.0
    max_grad_norm: 1.0
    epochs: 1
    minibatch: 256
    micro_batch: 144
    advantages: null
    loss: null
    variant: grpo
    clip_high: null
    groups: forks
    group_size: 8
    horizon: 2
    value: null
    draws: 1
    continuation: greedy
    baseline: group
    credit: turn
    kl: 0.0
    reference: null
  imitate:
    optimiser: muon
    learning_rate: 0.005
    final_learning_rate: 0.02
    warmup: 0
    clip: 0.2
    entropy: 0.04
    final_entropy: 0.3
    max_grad_norm: 1.0
    epochs: 1
    minibatch: 384
    micro_batch: 192
    advantages: null
    loss: null
    teacher: null
    temperature: 0.5
serving:
  name: torch
  replicas: 1
  max_batch: 16
  max_adapters: 8
  gpu_memory: 0.3
rollout:
  actors: 1
  games: 126
  years: 3
  stagger: null
  opener: null
  scatter: 0.0
  erratic: 0.0
  erratic_temperature: 3.0
  gpu: false
replay:
  priority: 0.0
  importance: 1.0
  buffer: 0
  reuse: 0.5
warm_start:
  agent: null
  games: []
  turns: 512
  epochs: 1
  minibatch: null
  learning_rate: null
distil:
  updates: 0
  teacher: pretrained
  temperature: 0.5
  own_games: 0.3
  learning_rate: 0.002
  final_learning_rate: 0.05
  minibatch: 8
population:
  size: 2
  alpha: 0.01
  disagreement: 0.0
  scored: 1.0
  response_after: null
  warm_response: false
  beta: 3.0
  held_out: 0
  fresh: 0
league:
  agents: {}
  opponents:
    current: 0.0
    population: 0.0
    snapshots: 0.0
    random: 0.0
    first: 0.0
    greedy: 0.0
    dumbbot: 0.0
    dumbbot_plus: 0.0
    dumbbot_dipnet: 0.0
    negotiator: 0.0
  mixed: 0.0
  rivals: dumbbot
  seats: {}
  pool_size: 8
  pool_spread: 400.0
  exploiters: 0
  reset_exploiters_every: null
  anchors: [random, greedy, dumbbot]
  eval_every: 100
  eval_games: 70
  eval_temperature: null
  gate_games: 100
  min_games: 50
  min_win_rate: 0.55
  min_rating_gain: 25.0
  target_rating: null
  plateau: null
cluster:
  ray: true
  groups: false
  gpus: false
  learners: 1
  spot_notice_url: null
  max_faults: 3
  stall_seconds: 90.0
  max_driver_restarts: 3
  prices:
    head: 0.0
    rollout: 0.0
    replica: 0.0
    learner: 0.0
monitor:
  port: 0
  host: 127.0.0.1
  print_log: false
  traces_url: null
export:
  wandb_project: null
  wandb_group: null
