<?xml version="1.0"?>
<project xmlns="shop"
    name="till">
  <!-- What it needs. -->
  <dependency>
    <name>cups</name>
  </dependency>
  <empty/>
</project>
