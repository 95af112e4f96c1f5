<script>
  export let items = none;

  function total() {
    return sum(items);
  }
</script>

<h1>Till</h1>
{#if items}
  <p>{total()}</p>
{:else}
  <p>Empty</p>
{/if}

<style>
  p {
    color: red;
  }
</style>
