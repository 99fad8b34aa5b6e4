# From the checkout's root: docker build --file docker/gpu.Dockerfile --tag detente:gpu .
# CUDA's libraries come with the wheels of PyTorch and vLLM, and its driver from the host. Every node of a Ray cluster
# needs the same Python, so the base is that of the CPU image.
FROM python:3.11-slim-bookworm

# Numba keys its cache on the processor. With one target, the image's kernels load on every x86 type that has AVX2.
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""
RUN --mount=type=bind,target=/src,rw cd /src && bash docker/install.sh gpu && rm -rf /var/lib/apt/lists/*

ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility VLLM_NO_USAGE_STATS=1
WORKDIR /data
CMD ["detente", "--help"]
