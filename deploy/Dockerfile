# From the repository's root: docker build -f deploy/Dockerfile -t datastation .
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/datastation \
    && /opt/datastation/bin/pip install --no-cache-dir "/source[celery]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/datastation /opt/datastation
RUN useradd --uid 10001 --no-create-home --home-dir /var/lib/datastation datastation \
    && install -d -o datastation -g datastation -m 0700 /var/lib/datastation /var/lib/datastation/files \
    && install -d /etc/datastation \
    && printf '[web]\nlisten = "0.0.0.0:8080"\n' > /etc/datastation/config.toml
ENV PATH=/opt/datastation/bin:$PATH \
    DATASTATION_HOME=/var/lib/datastation \
    DATASTATION_CONFIG=/etc/datastation/config.toml
USER 10001
VOLUME /var/lib/datastation
EXPOSE 8080
HEALTHCHECK --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8080/healthz')"]
ENTRYPOINT ["datastation"]
CMD ["serve"]
