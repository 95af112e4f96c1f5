from shop import cart, tax


class Order:
    """An order.

    It has lines.
    """

    def total(self):
        net = cart.sum(self)
        log(net)
        return tax.add(net)

    def ship(self):
        return 'soon'
