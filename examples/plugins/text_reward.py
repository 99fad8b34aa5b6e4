"""A reward for text: detente train policy=lm reward.text=py:examples.plugins.text_reward:brevity"""

from detente.learner.texts import Turn


def brevity(prompt: str, answer: str, turn: Turn) -> float:
    """Charge for each word of reasoning, and less so when there are more orders to think about."""
    reasoning = answer.rpartition("</think>")[0]
    return -0.001 * len(reasoning.split()) / max(len(turn.orders), 1)
