/*! Copyright 2026 The Authors. */
(function () {
  var fs = require('fs'),
      os = require('os');

  function one() {
    return 1;
  }

  View.prototype.two = function () {
    return 2;
  };

  app.use(second);

  module.exports = {
    one: one
  };
})();
