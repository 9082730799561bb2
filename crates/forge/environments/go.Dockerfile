FROM docker.io/library/golang:1-bookworm
# A project may ask for a newer Go than the image has.
ENV GOTOOLCHAIN=auto
