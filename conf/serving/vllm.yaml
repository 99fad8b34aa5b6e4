# Pick it on a GPU: vLLM samples from the language model.
name: vllm
