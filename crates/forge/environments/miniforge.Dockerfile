FROM docker.io/condaforge/miniforge3:latest
RUN apt-get update && apt-get install --yes --no-install-recommends build-essential && rm -rf /var/lib/apt/lists/*
