# From the root of the checkout:
#   launch/docker.sh
#   docker run --rm --gpus all --shm-size 1g --volume "$PWD:/work" t2t-jax check --out report
# NCCL joins several GPUs through shared memory, and Docker's default of 64 MB is too little.
# JAX's wheels bring CUDA or libtpu, so the host needs only its driver.
FROM python:3.12-slim-bookworm

# cuda, tpu or cpu
ARG ACCELERATOR=cuda
# Extras, with commas between: s3 adds s3:// paths, and tfds TFDS's corpora other than WMT14.
ARG EXTRA=

WORKDIR /opt/t2t-jax
COPY . .
RUN export PIP_NO_CACHE_DIR=1 \
    && scripts/make_env.sh .venv \
    && if [ -n "$EXTRA" ]; then scripts/make_env.sh .venv "$EXTRA"; fi

# Mount a folder on /work, and runs, downloads and prepared data outlive the container.
ENV PATH=/opt/t2t-jax/.venv/bin:$PATH XDG_CACHE_HOME=/work/.cache
WORKDIR /work
# No shell in between, so that `docker stop` reaches training and it saves.
ENTRYPOINT ["t2t"]
CMD ["--help"]
