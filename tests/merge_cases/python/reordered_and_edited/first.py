from shop import cart, tax


class Order:
    """An order.

    It has lines.
    """

    def ship(self):
        return 'soon'

    def total(self):
        net = cart.sum(self)
        log(net)
        return tax.add(net)
