# From the repository's root: docker build -f deploy/Dockerfile -t chinwag .
FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/chinwag UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1
WORKDIR /source
COPY pyproject.toml uv.lock ./
# py-rattler only fetches the embedded server, which a container does not use.
RUN uv sync --frozen --no-dev --no-install-project --no-install-package py-rattler
COPY README.md LICENSE ./
COPY src src
RUN uv sync --frozen --no-dev --no-editable --no-install-package py-rattler

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home chinwag
COPY --from=build /opt/chinwag /opt/chinwag
ENV PATH=/opt/chinwag/bin:$PATH PORT=8080 METRICS_PORT=9464
# A config.yaml mounted here is read.
WORKDIR /etc/chinwag
USER 10001:10001
EXPOSE 8080 9464
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:' + os.environ['PORT'] + '/readyz', timeout=5)"]
ENTRYPOINT ["chinwag"]
CMD ["serve", "--require-redis"]
