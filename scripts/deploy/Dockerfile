# From the repository's root: docker build -f scripts/deploy/Dockerfile -t mr:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
# The library is loaded only for Kerberos. tini reaps what users' scripts leave behind.
RUN apt-get update && apt-get install -y --no-install-recommends libgssapi-krb5-2 tini \
    && rm -rf /var/lib/apt/lists/* && useradd --uid 10001 mr
COPY --from=build /usr/local/bin/mr /usr/local/bin/mr
USER 10001
ENTRYPOINT ["tini", "--", "mr"]
