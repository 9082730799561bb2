FROM docker.io/library/ruby:3-bookworm
