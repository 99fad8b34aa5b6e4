# From the checkout's root: docker build --file docker/cpu.Dockerfile --tag detente:cpu .
FROM python:3.11-slim-bookworm

# PyTorch's build without CUDA is several gigabytes smaller.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN --mount=type=bind,target=/src,rw cd /src && bash docker/install.sh cpu && rm -rf /var/lib/apt/lists/*

WORKDIR /data
CMD ["detente", "--help"]
