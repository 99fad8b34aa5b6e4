"""The name under which `verifiers` finds Détente's environment, since it takes no dots: `vf-eval detente-diplomacy`."""

from detente.envs.adapters.verifiers import DiplomacyEnv, DiplomacyTaskset, OneTurnHarness

__all__ = ["DiplomacyEnv", "DiplomacyTaskset", "OneTurnHarness"]
