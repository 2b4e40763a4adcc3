"""The implementation behind the modules that mirror gensim."""
