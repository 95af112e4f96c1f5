import 'dart:math';

const coins = [penny, pound];

@immutable
class Till {
  final int cents;

  Till(this.cents);

  Till.empty() : cents = 0;

  int get pounds => cents ~/ 100;

  @override
  String toString() {
    return format(cents);
  }
}

enum Coin { penny, pound }

void main() {
  print(Till.empty());
}
