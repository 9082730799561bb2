FROM docker.io/library/node:24-bookworm
RUN npm install --global pnpm
