"""The store on OpenSearch: one document a build, one index an experiment."""
