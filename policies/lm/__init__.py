"""The language-model policy: a prompt, a trie of legal orders, and LoRA adapters on one base model."""
