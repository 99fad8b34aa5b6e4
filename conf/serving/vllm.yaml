name: vllm
