apiVersion: postgres.example.com/v1
kind: Database
metadata:
  name: orders
spec:
  connectionLimit: 10
