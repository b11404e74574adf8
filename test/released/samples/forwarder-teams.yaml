# Written by `sluice accounts`, format 1. Edit the teams file that it was given, and run it again.
version: 1
teams:
  - name: shop
    serviceAccount: shop/reconciler
    storage: 4Gi
    nats:
      nkeyFile: shop.nk
  - name: blog
    serviceAccount: blog/reconciler
    nats:
      url: nats://127.0.0.1:4223
      nkeyFile: blog.nk
