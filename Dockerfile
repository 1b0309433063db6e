# docs/deployment.md has the flags to run this with, and how to add runtimes.
ARG RUST_IMAGE=docker.io/library/rust:1.95-bookworm
ARG RUNTIME_IMAGE=docker.io/library/node:24-bookworm-slim

FROM ${RUST_IMAGE} AS build
# The compiler and cargo alone, without rustup.
RUN mkdir /toolchain && cp -a "$(rustc --print sysroot)/bin" "$(rustc --print sysroot)/lib" /toolchain
ARG CARGO_PROFILE=dist
WORKDIR /src
COPY . .
RUN cargo install --locked --no-track --profile "${CARGO_PROFILE}" --path . --root /out

# `--target slim` stops before the compilers.
FROM ${RUNTIME_IMAGE} AS slim
# More Debian packages, such as "ruby golang-go".
ARG EXTRA_PACKAGES=""
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bash ca-certificates curl git patch python-is-python3 python3 python3-venv tini ${EXTRA_PACKAGES} \
        $(command -v node >/dev/null || echo nodejs npm) \
    && rm -rf /var/lib/apt/lists/*
# /data is open to every id, so that --user can match the project's owner. ctxbox makes a private folder in it.
# The marker tells `ctxbox upgrade` how this copy was installed.
RUN useradd --uid 10001 --user-group --create-home ctxbox \
    && install -d -o ctxbox -g ctxbox /workspace \
    && install -d -m 1777 /data \
    && install -D -m 644 /dev/null /usr/local/share/ctxbox/container-image
COPY --from=build /out/bin/ctxbox /usr/local/bin/ctxbox

USER 10001:10001
# An id given with --user has no entry in /etc/passwd, so tools take its name from USER.
ENV HOME=/home/ctxbox USER=ctxbox LANG=C.UTF-8 CTXBOX_DIR=/data/ctxbox CTXBOX_PROJECT_DIR=/workspace
WORKDIR /workspace
# As process 1, tini reaps what a killed run leaves behind.
ENTRYPOINT ["/usr/bin/tini", "--", "ctxbox"]
CMD ["serve"]

FROM slim
USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ make pkg-config python3-dev \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /toolchain /usr/local
USER 10001:10001
