/*! Copyright 2026 The Authors. */
(function (root) {
  'use strict';
  const path = require('path');
  var count = 0;

  /** Makes a view. */
  function View() { init(); }
  View.prototype.draw = function (canvas) { canvas.clear(); };
  const twice = (x) => 2 * x;

  class Box {
    size = 1;
    get area() { return twice(this.size); }
    set area(value) { this.size = value; }
    onClick = () => new View();
  }

  module.exports = { View, name: 'view', open() {}, close: function () {} };
  app.use(logger);
})(this);
