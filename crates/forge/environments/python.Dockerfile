FROM docker.io/library/python:3.13-bookworm
RUN pip install --no-cache-dir pytest uv
