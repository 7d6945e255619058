description: ddae, then an exemplar post-filter that maps enhanced to clean speech
stages: [ddae, dl]
