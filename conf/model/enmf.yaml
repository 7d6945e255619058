description: Mixture of local dictionaries; like nmf, with a tighter model of speech
stages: [enmf]
