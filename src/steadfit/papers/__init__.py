"""The two papers' estimators, each paper in a folder, and the kernel windows that both use."""
