/*! Copyright 2026 The Authors. */
(function () {
  var fs = require('fs'),
      os = require('os');

  function one() {
    return 10;
  }

  View.prototype.two = function () {
    return 20;
  };

  module.exports = {
    one: one
  };
})();
