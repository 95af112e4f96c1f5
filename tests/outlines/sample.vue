<template>
  <template v-if="open">
    <p>{{ total() }}</p>
  </template>
</template>

<script lang="ts">
import { sum } from "./sum";

export default {
  props: ["open"],
  methods: {
    total(): number {
      return sum(this.items);
    },
  },
};
</script>

<style scoped>
p {
  color: red;
}
</style>
