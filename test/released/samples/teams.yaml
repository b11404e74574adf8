teams:
  - { name: shop, serviceAccount: shop/reconciler, storage: 4Gi }
  - { name: blog, serviceAccount: blog/reconciler, nats: { url: "nats://127.0.0.1:4223" } }
