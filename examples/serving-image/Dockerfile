FROM python:3.12-slim AS wheel
RUN apt-get update && apt-get install -y --no-install-recommends binutils
COPY --from=tritonpack . /source
RUN python -m venv /tool && /tool/bin/pip install /source
# Name the machines that the image will run on. If no one wheel suits them all, each needs an image of its own.
RUN /tool/bin/tritonpack build --torch 2.11.0 --cuda auto --machine H100:580 \
        --standalone --minimal --require-proof --out /wheels

FROM python:3.12-slim AS app
# The wheel meets torch's pin, so in one command pip never fetches upstream's.
RUN --mount=from=wheel,source=/wheels,target=/wheels pip install --no-cache-dir /wheels/*.whl torch==2.11.0
COPY app /app

FROM app AS kernels
# The pack is made for this very Triton and torch. Its graphs are for the very GPU models named.
RUN --mount=from=wheel,source=/tool,target=/tool \
    /tool/bin/tritonpack pack --name app-kernels --gpu H100 --out /packs -- python /app/warm_up.py

FROM app
RUN --mount=from=kernels,source=/packs,target=/packs pip install --no-cache-dir /packs/*.whl
# The gate, which must come last. Its mount leaves nothing in the image.
RUN --mount=from=wheel,source=/tool,target=/tool \
    /tool/bin/tritonpack doctor --interpreter /usr/local/bin/python --gpu H100 --driver 580 --require-pack
RUN --mount=from=wheel,source=/tool,target=/tool \
    TRITONPACK_PACKS=strict /tool/bin/tritonpack rehearse --gpu H100 -- python /app/warm_up.py
ENV TRITON_CACHE_DIR=/tmp/triton TORCHINDUCTOR_CACHE_DIR=/tmp/inductor
