"""The default fit. `fitting.fit` is the way in; docs/method.md explains the steps."""
