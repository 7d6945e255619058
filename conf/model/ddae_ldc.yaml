description: ddae, then an exemplar post-filter that corrects what it removed
stages: [ddae, ldc]
