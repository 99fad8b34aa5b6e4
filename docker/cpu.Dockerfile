# From the checkout's root: docker build --file docker/cpu.Dockerfile --tag detente:cpu .
FROM python:3.11-slim-bookworm

# PyTorch's build without CUDA is several gigabytes smaller.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
# Numba keys its cache on the processor. With one target, the image's kernels load on every x86 type that has AVX2.
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""
RUN --mount=type=bind,target=/src,rw cd /src && bash docker/install.sh cpu && rm -rf /var/lib/apt/lists/*

WORKDIR /data
CMD ["detente", "--help"]
