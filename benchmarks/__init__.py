"""`make bench`: each figure beside its peer, in one run on a throwaway Debian 13."""
