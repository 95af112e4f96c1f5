from shop import cart, tax
