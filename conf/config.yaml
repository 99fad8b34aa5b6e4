# Later entries win. Defaults live in the Pydantic models, and these files hold only what differs from them.
defaults:
  - _self_
  - algo: ppo
  - serving: torch
  - reward: default
  - cluster: local
  - policy: net
  - optional pairing: ${policy}_${algo} # what suits one policy under one algorithm
  - experiment: null

league:
  opponents: { current: 1 }
