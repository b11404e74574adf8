FROM node:24-slim AS build
WORKDIR /app
COPY package*.json ./
COPY vendor vendor
RUN npm install --omit=dev --ignore-scripts --no-audit --no-fund
COPY . .
# Files keep the modes that they have on your machine, and the worker may run as any user.
RUN chmod -R a+rX /app

FROM node:24-slim
COPY --from=build /app /app
WORKDIR /app
ENV PATH=/app/node_modules/.bin:$PATH
USER 65532:65532
ENTRYPOINT ["sluice"]
CMD ["run", "greeting.ts"]
