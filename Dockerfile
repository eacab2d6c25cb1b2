# docker build --tag wasmill .
# The image runs built components. It has no toolchain to build a plugin's source.
FROM mambaorg/micromamba:2-debian12-slim AS build
USER root
RUN apt-get update && apt-get install --yes --no-install-recommends build-essential ca-certificates
COPY . /source
RUN /source/x dist /dist && mkdir /wasmill && tar --extract --strip-components 1 --directory /wasmill --file /dist/*.tar.gz

FROM debian:12-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates tzdata && rm -rf /var/lib/apt/lists
COPY --from=build /wasmill /opt/wasmill
RUN ln -s /opt/wasmill/bin/wasmill /usr/local/bin/ && useradd --create-home --uid 1000 --user-group wasmill
# By number, so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 7070
ENTRYPOINT ["wasmill"]
