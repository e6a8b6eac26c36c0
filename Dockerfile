# One image for the migration, the API and the worker.
FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv
ENV UV_COMPILE_BYTECODE=1 UV_PROJECT_ENVIRONMENT=/opt/callshot
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project
COPY . .
RUN uv sync --frozen --no-dev --no-editable

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
    && rm -rf /var/lib/apt/lists/*
# New volumes take the owner of the folder that they are mounted on.
RUN useradd --create-home --uid 1000 callshot \
    && install --directory --owner=callshot --mode=700 /var/lib/callshot /var/lib/callshot-worker
COPY --from=build /opt/callshot /opt/callshot
ENV PATH=/opt/callshot/bin:$PATH CALLSHOT_HOME=/var/lib/callshot
USER callshot
WORKDIR /home/callshot
EXPOSE 8750
CMD ["callshot", "serve", "--host", "0.0.0.0"]
