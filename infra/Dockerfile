# The `sluice` command and the bundled functions. From the top folder: docker build -f infra/Dockerfile .

# Nothing here is native code, so one build serves every platform.
FROM --platform=$BUILDPLATFORM node:24-alpine AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npx tsc --declaration false \
  && npm prune --omit=dev --ignore-scripts --no-audit --no-fund \
  && find node_modules -type f \( -name '*.d.ts' -o -name '*.d.[cm]ts' -o -name '*.map' \) -delete \
  && rm -r dist/.tsbuildinfo functions/watch-forwarder infra/compose/*.ts \
  && mkdir -p /app/infra/chart \
  && mv package.json LICENSE node_modules dist functions /app \
  && mv infra/compose infra/page infra/template /app/infra \
  && mv infra/chart/monitoring /app/infra/chart \
  && chmod -R a+rX /app \
  && chmod a+x /app/dist/infra/cli/main.js

FROM node:24-alpine
COPY --from=build /app /app
RUN ln -s /app/dist/infra/cli/main.js /usr/local/bin/sluice
ENV NODE_ENV=production
WORKDIR /app/functions
# A number, or Kubernetes cannot tell that it is not root.
USER 1000:1000
ENTRYPOINT ["sluice"]
CMD ["--help"]
